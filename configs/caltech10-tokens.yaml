# The codebook paper's question, asked of DINOv2's patch tokens in place of dense SIFT. Nothing here was tuned.
seed: 0
dataset: {name: caltech101, classes: 10}
splits: {repeats: 10, train: 25, test: 25}
descriptors: {type: network, model: facebook/dinov2-small, layers: [12], sample: all}
classifier: {type: forest, trees: 500}
methods:
  kmeans: {type: kmeans, words: 600}
  oob: {type: oob, trees: 50, depth: 12, bins: 16}
  tn: {type: tn, trees: 50, depth: 12}
  statistics: {type: statistics}
