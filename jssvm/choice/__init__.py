"""What "auto" means: the one place that chooses an oracle, a decoder and a solver."""

from jssvm.choice.oracles import (
    automatic_decoder,
    decoder_after,
    fitting_oracle,
    is_own,
    training_oracle,
)

__all__ = ["automatic_decoder", "decoder_after", "fitting_oracle", "is_own", "training_oracle"]
