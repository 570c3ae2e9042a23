# The retrieval paper's method on all of Corel-1k. This includes classes 6 to 10, on which its settings were fixed.
seed: 0
dataset: {name: corel1k}
splits: {folds: 10}
classifier: {type: forest, trees: 500}
methods:
  global: {type: global, size: 128, colour_bins: [16, 4, 8]}
retrieval: {top: 20, keypoints: false}
