# Each feature group of the retrieval paper alone and left out, on all of Corel-1k. Nothing is chosen from this.
dataset: {name: corel1k}
splits: {folds: 10}
retrieval: {top: 20, keypoints: false}
methods:
  only colour_moments:
    type: global
    weights: {colour_histogram: 0, gabor: 0, edge_histogram: 0, edge_directions: 0}
  only colour_histogram:
    type: global
    weights: {colour_moments: 0, gabor: 0, edge_histogram: 0, edge_directions: 0}
  only gabor:
    type: global
    weights: {colour_moments: 0, colour_histogram: 0, edge_histogram: 0, edge_directions: 0}
  only edge_histogram:
    type: global
    weights: {colour_moments: 0, colour_histogram: 0, gabor: 0, edge_directions: 0}
  only edge_directions:
    type: global
    weights: {colour_moments: 0, colour_histogram: 0, gabor: 0, edge_histogram: 0}
  without colour_moments: {type: global, weights: {colour_moments: 0}}
  without colour_histogram: {type: global, weights: {colour_histogram: 0}}
  without gabor: {type: global, weights: {gabor: 0}}
  without edge_histogram: {type: global, weights: {edge_histogram: 0}}
  without edge_directions: {type: global, weights: {edge_directions: 0}}
