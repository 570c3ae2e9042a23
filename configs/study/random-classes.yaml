# Twenty random draws of five classes, and twenty of ten.
dataset: {name: caltech101, classes: 10}
splits: {repeats: 20, train: 25, test: 25}
methods:
  kmeans: {type: kmeans}
  oob: {type: oob, bootstrap: descriptor}
  tn: {type: tn, bootstrap: descriptor}
sweep:
  dataset.classes: [{random: 5}, {random: 10}]
  classifier.type: [forest, linear]
