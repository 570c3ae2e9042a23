# What `rfbof index` uses with no options. Its vectors are short, under 3 kB an image.
descriptors: {max_side: 200, step: 4, enlarge: true, sample: 5000, max_sample: 60000, root: true}
classifier: {type: linear}
methods:
  default:
    type: fusion
    parts:
      shape: {type: vlad, words: 24, descriptors: {sizes: [4, 8], pca: 22, position: 2}}
      colour:
        type: vlad
        order: 1
        words: 16
        weight: 0.6
        descriptors: {type: colour, root: false, sizes: [4], step: 6, pca: 14, position: 1}
      whole: {type: global, weight: 0.6}
