# The most accurate method on the retrieval paper's five classes. It was chosen on classes 6 to 10 and then frozen.
seed: 0
dataset: {name: corel1k, classes: 5}
splits: {folds: 10}
descriptors: {max_side: 300, enlarge: true, sample: 5000, max_sample: 150000, root: true}
classifier: {type: linear}
methods:
  best:
    type: fusion
    mirror: true
    parts:
      fine:
        type: vlad
        order: 2
        words: 256
        weight: 0.7
        descriptors: {max_side: 384, sizes: [2, 3, 4, 6], step: 4, pca: 40, position: 1}
      coarse:
        type: vlad
        order: 2
        words: 128
        weight: 0.7
        descriptors: {sizes: [8, 11, 16], step: 5, pca: 40, position: 1}
      colour:
        type: vlad
        order: 2
        words: 64
        weight: 0.6
        descriptors: {type: colour, root: false, sizes: [4, 8], step: 6, pca: 30, position: 1}
      whole: {type: global, weight: 0.3}
retrieval: {top: 20}
reference: {best: 0.06}
