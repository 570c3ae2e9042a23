# The classifier on top.
dataset: {name: caltech101, classes: 10}
splits: {repeats: 5, train: 25, test: 25}
methods:
  kmeans: {type: kmeans}
  oob: {type: oob, bootstrap: descriptor}
  tn: {type: tn, bootstrap: descriptor}
sweep:
  classifier:
    - {type: forest}
    - {type: linear}
    - {type: svm, kernel: chi2}
    - {type: svm, kernel: intersection}
    - {type: svm, kernel: hellinger}
