# The bootstrap unit, with shallow and deep trees. The leak is the gap between OOB and test error.
dataset: {name: caltech101, classes: 10}
splits: {repeats: 5, train: 25, test: 25}
methods:
  oob: {type: oob, bootstrap: descriptor, panels: 0}
  tn: {type: tn, bootstrap: descriptor}
sweep:
  methods.*.bootstrap: [descriptor, image]
  methods.*.depth: [12, 16]
  classifier.type: [forest, linear]
