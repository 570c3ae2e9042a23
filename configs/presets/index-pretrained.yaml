# `rfbof index --preset pretrained`: DINOv2-small's class token and mean patch token, which search by subject.
descriptors: {type: network, model: facebook/dinov2-small, size: 196, max_side: 300}
classifier: {type: linear}
methods:
  pretrained:
    type: statistics
    weights: {mean: 1, deviation: 0, maximum: 0, class_token: 1}
