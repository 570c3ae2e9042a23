descriptors: {root: true, pca: 30, position: 2, sample: 300, max_side: 300, enlarge: true, step: 6}
classifier: {type: linear}
methods:
  fast: {type: vlad, order: 2, words: 32}
