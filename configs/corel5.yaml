# The retrieval paper's experiment, on what we take to be its data: the first five classes of Corel-1k.
# The settings that the paper leaves open are the defaults, which were fixed on the other five classes.
seed: 0
dataset: {name: corel1k, classes: 5}
splits: {folds: 10}
classifier: {type: forest, trees: 500}
methods:
  global: {type: global}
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
