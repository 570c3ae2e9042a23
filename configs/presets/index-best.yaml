# `rfbof index --preset best`: longer vectors, about 41 kB an image.
descriptors: {max_side: 300, step: 5, enlarge: true, sample: 5000, max_sample: 150000, root: true}
classifier: {type: linear}
methods:
  best:
    type: fusion
    parts:
      shape: {type: vlad, order: 2, words: 192, descriptors: {pca: 40, position: 2.5}}
      colour:
        type: vlad
        order: 2
        words: 64
        weight: 0.6
        descriptors: {type: colour, root: false, sizes: [4, 8], step: 6, pca: 30, position: 1}
      whole: {type: global, weight: 0.3}
