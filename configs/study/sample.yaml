# Descriptors from each training image that RF_desc learns from.
dataset: {name: caltech101, classes: 10}
splits: {repeats: 5, train: 25, test: 25}
methods:
  oob: {type: oob, bootstrap: descriptor}
  tn: {type: tn, bootstrap: descriptor}
sweep:
  descriptors.sample: [100, 1000, 4000, all]
  classifier.type: [forest, linear]
