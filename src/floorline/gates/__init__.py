"""From graded runs to a verdict: health, limits, freshness, calibration and the ratchet."""
