# The retrieval paper's experiment, on what we take to be its data: the first five classes of Corel-1k.
# The settings that the paper leaves open were fixed on other pictures, with development/global.yaml.
seed: 0
dataset: {name: corel1k, classes: 5}
splits: {folds: 10, repeats: 10}
classifier: {type: forest, trees: 500}
methods:
  global: {type: global, size: 128, colour_bins: [16, 4, 8]}
retrieval: {top: 20, keypoints: false}
reference: {global: 0.06}
reference_matrix:
  classes: [Africa, Beach, Transportation, Architecture, Dinosaur]
  rows:
    - [93, 1, 7, 1, 0]
    - [3, 93, 4, 0, 0]
    - [4, 5, 85, 0, 0]
    - [0, 1, 4, 99, 0]
    - [0, 0, 0, 0, 100]
