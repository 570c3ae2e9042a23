# `rfbof index --preset fast`: the retrieval paper's features and forest. Without keypoints it finds only whole copies.
retrieval: {keypoints: false}
classifier: {type: forest}
methods:
  fast: {type: global}
