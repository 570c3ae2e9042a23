# A small run on real images. CI compares it with tests/baselines/ci.
dataset: {name: caltech101, classes: 5}
splits: {repeats: 3, train: 15, test: 25}
descriptors: {step: 5, sample: 400}
classifier: {type: forest, trees: 300}
retrieval: {top: 10}
methods:
  kmeans: {type: kmeans, words: 200}
  oob: {type: oob, trees: 20, depth: 10, bootstrap: descriptor}
  tn: {type: tn, trees: 20, depth: 10, bootstrap: descriptor}
  global: {type: global}
  vlad:
    type: vlad
    words: 32
    order: 2
    descriptors: {root: true, pca: 30, position: 2}
    classifier: {type: linear}
