# Recover the couplings of a 4 by 4 Ising lattice from its spins, with a fully connected model.
!obj:mfng.Trainer {
  dataset: !obj:mfng.datasets.IsingLattice {side: 4, coupling: 0.3, rows: 5000},
  model: !obj:mfng.BoltzmannMachine {visible: 16, units: !obj:mfng.Spin {}},
  negative_phase: !obj:mfng.PersistentChains {chains: 256, steps: 2},
  direction: !obj:mfng.NaturalGradient {damping: 0.1},
  learning_rate: 0.02,
  batch_size: 250,
  epochs: 30,
  seed: 1,
  callbacks: [!obj:mfng.Likelihood {every_epochs: 5}],
}
