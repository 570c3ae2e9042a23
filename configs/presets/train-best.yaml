# `rfbof train --preset best`: two bands of scales, each with its own words.
descriptors: {max_side: 300, step: 4, enlarge: true, sample: 5000, max_sample: 300000, root: true}
classifier: {type: linear}
methods:
  best:
    type: fusion
    parts:
      fine: {type: vlad, order: 2, words: 512, descriptors: {sizes: [3, 4, 6], step: 3, pca: 40, position: 3}}
      coarse: {type: vlad, order: 2, words: 512, descriptors: {sizes: [8, 11, 16], pca: 40, position: 3}}
      colour:
        type: vlad
        order: 2
        words: 256
        weight: 0.8
        descriptors: {type: colour, root: false, sizes: [4, 8], pca: 30, position: 1}
      whole: {type: global, weight: 0.4}
