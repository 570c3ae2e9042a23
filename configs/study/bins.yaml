# The number of bins, b, in an OOB histogram.
dataset: {name: caltech101, classes: 10}
splits: {repeats: 5, train: 25, test: 25}
methods:
  oob: {type: oob, bootstrap: descriptor}
sweep:
  methods.oob.bins: [2, 4, 8, 16, 32]
  classifier.type: [forest, linear]
