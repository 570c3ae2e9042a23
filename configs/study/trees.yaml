# The number of trees in RF_desc.
dataset: {name: caltech101, classes: 10}
splits: {repeats: 5, train: 25, test: 25}
methods:
  oob: {type: oob, bootstrap: descriptor}
  tn: {type: tn, bootstrap: descriptor}
sweep:
  methods.*.trees: [5, 15, 50, 150]
  classifier.type: [forest, linear]
