# MFNG in Figure 1 of Desjardins et al. (2013), at the settings that its grid search chose.
# The paper leaves out the negative phase and the start; they follow the authors' configuration.
!obj:mfng.Trainer {
  dataset: !obj:mfng.datasets.MNIST {which_set: train},
  model: !obj:mfng.DBM {layer_sizes: [784, 400, 100], weight_scale: 0.001, hidden_bias: 0},
  positive_phase: !obj:mfng.MeanField {steps: 5},
  negative_phase: !obj:mfng.PersistentChains {chains: 256, steps: 5},
  direction: !obj:mfng.NaturalGradient {damping: 0.1, solver: !obj:mfng.MinRes {rtol: 1e-5}},
  centering: fixed,
  learning_rate: 5e-3,
  schedule: !obj:mfng.Constant {},
  batch_size: 256,
  epochs: 100,
  seed: 1,
}
