# The codebook paper's methods on its 5 classes, with the departures that classes 11 to 40 chose: position as a
# feature, pooling by region, full trees, and OOB without its leak. development/forests.yaml has the candidates.
seed: 0
dataset: {name: caltech101, classes: 5}
splits: {repeats: 10, train: 25, test: 25}
descriptors: {max_side: 300, enlarge: true, step: 5, sizes: [6, 9, 12, 16], root: true, pca: 16, position: 3}
classifier: {type: forest, trees: 500}
methods:
  kmeans: {type: kmeans, words: 1200}
  oob: {type: oob, trees: 50, depth: null, bins: 6, pyramid: [1, 3]}
  tn: {type: tn, trees: 10, depth: null, min_leaf: 1000, pyramid: [1, 3]}
reference: {kmeans: 0.13, oob: 0.09, tn: 0.07}
