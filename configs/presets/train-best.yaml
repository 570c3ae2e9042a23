# `rfbof train --preset best`: the default's parts on a finer grid, with more words and two bands of scales.
descriptors: {max_side: 300, step: 4, enlarge: true, sample: 5000, max_sample: 200000, root: true}
classifier: {type: linear, hinge: true}
methods:
  best:
    type: fusion
    parts:
      fine: {type: vlad, order: 2, words: 256, weight: 0.7, descriptors: {sizes: [2, 3, 5], pca: 40, position: 3}}
      coarse: {type: vlad, order: 2, words: 256, weight: 0.8, descriptors: {sizes: [7, 10, 15], pca: 40, position: 3}}
      fine_texture:
        {type: vlad, order: 2, words: 64, weight: 0.7, descriptors: {sizes: [2, 3, 5], pca: 64, half_mirrored: true}}
      coarse_texture:
        {type: vlad, order: 2, words: 96, weight: 0.7, descriptors: {sizes: [7, 10, 15], pca: 64, half_mirrored: true}}
      colour:
        type: vlad
        order: 2
        words: 64
        weight: 0.8
        descriptors: {type: colour, root: false, sizes: [2, 5, 10], half_mirrored: true, pca: 48, whiten: 1, position: 1}
      whole: {type: global, weight: 0.3}
      patterns: {type: patterns, weight: 0.35}
