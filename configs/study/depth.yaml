# The depth of RF_desc.
dataset: {name: caltech101, classes: 10}
splits: {repeats: 5, train: 25, test: 25}
methods:
  oob: {type: oob, bootstrap: descriptor}
  tn: {type: tn, bootstrap: descriptor}
sweep:
  methods.*.depth: [6, 9, 12, 16]
  classifier.type: [forest, linear]
