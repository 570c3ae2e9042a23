# The size of the k-means vocabulary.
dataset: {name: caltech101, classes: 10}
splits: {repeats: 5, train: 25, test: 25}
methods:
  kmeans: {type: kmeans}
sweep:
  methods.kmeans.words: [50, 150, 600, 2400]
  classifier.type: [forest, linear]
