# What `default` becomes from 20,000 training pictures: so many can fill more words for `shape`.
descriptors: {max_side: 300, step: 5, sizes: [2, 4, 7, 12], enlarge: true, sample: 5000, max_sample: 200000, root: true}
classifier: {type: linear, hinge: true}
methods:
  default:
    type: fusion
    parts:
      shape: {type: vlad, order: 2, words: 256, weight: 1.1, descriptors: {pca: 40, position: 3}}
      texture: {type: vlad, order: 2, words: 64, descriptors: {pca: 60, half_mirrored: true}}
      colour:
        type: vlad
        order: 2
        words: 48
        weight: 0.75
        descriptors:
          {type: colour, root: false, sizes: [2, 5, 10], step: 6, half_mirrored: true, pca: 48, whiten: 1, position: 1}
      whole: {type: global, weight: 0.3}
      patterns: {type: patterns, weight: 0.35}
