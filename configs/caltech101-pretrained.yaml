# `rfbof train --preset pretrained` on all 102 folders, with the splits of caltech101.yaml.
seed: 0
dataset: {name: caltech101, background: true}
splits: {repeats: 3, train: 30, test: 25}
descriptors: {type: network, model: facebook/dinov2-small, size: 196, max_side: 300}
classifier: {type: linear}
methods:
  pretrained:
    type: fusion
    parts:
      last:
        type: statistics
        weight: 1.3
        weights: {mean: 0.3, deviation: 0.3, maximum: 0.7, class_token: 1}
        descriptors: {layers: [-1]}
      middle:
        type: statistics
        weight: 0.7
        weights: {maximum: 0, class_token: 0}
        descriptors: {layers: [4, 6, 8, 10]}
      early:
        type: statistics
        weight: 0.4
        weights: {mean: 0, class_token: 0}
        descriptors: {layers: [2]}
