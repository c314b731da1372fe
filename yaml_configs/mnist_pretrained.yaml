# Greedy layer-wise pretraining, then joint training: the baseline that both papers argue against.
- !obj:mfng.Trainer {
    dataset: &digits !obj:mfng.datasets.MNIST {which_set: train},
    model: &first !obj:mfng.DBM {layer_sizes: [784, 400]},
    direction: &plain !obj:mfng.SML {},
    learning_rate: 0.2, epochs: 5, seed: 1,
  }
- !obj:mfng.Trainer {
    dataset: !obj:mfng.datasets.Features {dataset: *digits, model: *first},
    model: &second !obj:mfng.DBM {layer_sizes: [400, 100]},
    direction: *plain,
    learning_rate: 0.1, epochs: 5, seed: 1,
  }
- !obj:mfng.Trainer {
    dataset: *digits,
    model: !obj:mfng.DBM {layer_sizes: [784, 400, 100]},
    start_from: [*first, *second],
    direction: *plain,
    learning_rate: 0.05, epochs: 5, seed: 1,
  }
