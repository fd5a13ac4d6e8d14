"""Which instance each tag belongs to. Equations are from Liu et al., "Noisy Tag Alignment"."""
