from refimpl.reference.spectral import draw as draw
