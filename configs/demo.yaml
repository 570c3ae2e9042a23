# The three codebooks on generated pictures. It needs no download, and says nothing about real data.
dataset: {name: sample}
splits: {repeats: 3, train: 20, test: 20}
descriptors: {sample: 500}
classifier: {type: forest, trees: 200}
methods:
  kmeans: {type: kmeans, words: 200}
  oob: {type: oob, trees: 30, depth: 10}
  tn: {type: tn, trees: 30, depth: 10}
