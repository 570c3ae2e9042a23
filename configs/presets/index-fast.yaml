# `rfbof index --preset fast`: the retrieval paper's features and forest.
classifier: {type: forest}
methods:
  fast: {type: global}
