# The codebook paper's experiment on the first 5 classes of Caltech-101. docs/methods.md explains each choice.
seed: 0
dataset: {name: caltech101, classes: 5}
splits: {repeats: 10, train: 25, test: 25}
descriptors: {step: 3, sizes: [4, 6, 8, 10], max_side: 480, sample: all}
classifier: {type: forest, trees: 500}
methods:
  kmeans: {type: kmeans, words: 600, iterations: 20, descriptors: {sample: 1000}}
  oob: {type: oob, trees: 50, depth: 12, min_leaf: 10, bootstrap: descriptor, bins: 16}
  tn: {type: tn, trees: 50, depth: 12, min_leaf: 10, bootstrap: descriptor}
reference: {kmeans: 0.13, oob: 0.09, tn: 0.07}
