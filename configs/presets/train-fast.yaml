# `rfbof train --preset fast`: smaller pictures and fewer words.
descriptors: {max_side: 200, step: 4, pca: 30, enlarge: true, sample: 5000, max_sample: 60000, root: true}
classifier: {type: linear, hinge: true}
methods:
  fast:
    type: fusion
    parts:
      shape: {type: vlad, order: 2, words: 64, descriptors: {sizes: [4, 8], position: 2.5}}
      colour:
        type: vlad
        order: 2
        words: 32
        weight: 0.6
        descriptors: {type: colour, root: false, sizes: [4], step: 6, position: 1}
