"""The tutorial's model: an RBM whose two halves are also coupled through a few factors."""

import mfng


class LowRankRBM(mfng.Model):
    def __init__(self, visible: int, hidden: int, rank: int):
        super().__init__(
            [
                mfng.Layer("top", visible // 2, visible=True),
                mfng.Layer("bottom", visible - visible // 2, visible=True),
                mfng.Layer("h", hidden),
            ]
        )
        for layer in self.layers:
            self.add_parameter(f"bias_{layer.name}", layer.size)
        for layer in self.layers[:2]:
            self.add_parameter(f"W_{layer.name}", (layer.size, hidden), scale=0.01)
            self.add_parameter(f"U_{layer.name}", (layer.size, rank), scale=0.01)

    def energy(self, state):
        x, p = self.centered(state), self.params
        biases = sum((x[name] * p[f"bias_{name}"]).sum(axis=1) for name in x)
        to_hidden = (x["top"] @ p["W_top"] + x["bottom"] @ p["W_bottom"]) * x["h"]
        across = (x["top"] @ p["U_top"]) * (x["bottom"] @ p["U_bottom"])
        return -biases - to_hidden.sum(axis=1) - across.sum(axis=1)


class SmallFactors(LowRankRBM):
    def penalty(self, state):
        return 1e-3 * ((self.params["U_top"] ** 2).sum() + (self.params["U_bottom"] ** 2).sum())

    def monitors(self, data, samples):
        return {"energy_gap": self.energy(data).mean() - self.energy(samples).mean()}
