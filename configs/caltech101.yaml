# All 102 folders, the development classes among them. The usual figure is the balanced accuracy.
# The recipe was chosen on classes 11 to 40 and then frozen. `forest` uses no k-means.
seed: 0
dataset: {name: caltech101, background: true}
splits: {repeats: 3, train: 30, test: 25}
descriptors: {max_side: 300, enlarge: true, sample: 5000, max_sample: 300000, root: true, position: 3.5}
classifier: {type: linear}
methods:
  best:
    type: fusion
    parts:
      fine: {type: vlad, order: 2, words: 512, descriptors: {sizes: [3, 4, 6], step: 3, pca: 40}}
      coarse: {type: vlad, order: 2, words: 512, descriptors: {sizes: [8, 11, 16], step: 4, pca: 40}}
      colour:
        type: vlad
        order: 2
        words: 256
        weight: 0.7
        descriptors: {type: colour, sizes: [4, 8], step: 4, root: false, pca: 30, position: 2}
  forest:
    type: fusion
    descriptors: {pca: 24}
    parts:
      fine: &leaves
        type: vlad
        over: leaves
        order: 2
        trees: 2
        depth: 30
        min_leaf: 300
        descriptors: {sizes: [3, 4, 6], step: 3}
      coarse: {<<: *leaves, min_leaf: 2000, pyramid: [3], descriptors: {sizes: [8, 11, 16], step: 4}}
      colour:
        <<: *leaves
        min_leaf: 2000
        pyramid: [2]
        weight: 0.6
        descriptors: {type: colour, sizes: [4, 8], step: 4, root: false}
