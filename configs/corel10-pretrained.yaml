# `rfbof index --preset pretrained` as a search engine, with the folds of corel10.yaml.
seed: 0
dataset: {name: corel1k}
splits: {folds: 10}
retrieval: {top: 20, keypoints: false}
descriptors: {type: network, model: facebook/dinov2-small, size: 196, max_side: 300}
classifier: {type: linear}
methods:
  pretrained:
    type: statistics
    weights: {mean: 1, deviation: 0, maximum: 0, class_token: 1}
