# The settings that the retrieval paper leaves open, varied on Corel classes 6 to 10. Few training images keep the
# errors far enough from zero to tell settings apart.
dataset: {name: corel1k, classes: [elephants, flowers, horses, mountains, food]}
splits: {repeats: 20, train: 25, test: 75}
classifier: {type: forest, trees: 300}
methods:
  global: {type: global}
sweep:
  methods.global.size: [48, 64, 96, 128]
  methods.global.wavelet: [haar, db2]
  methods.global.regions: [[3, 3], [5, 3], [5, 5], [8, 4]]
