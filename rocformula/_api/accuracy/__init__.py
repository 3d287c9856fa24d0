"""The accuracy methods that every result shares, written against `MarkerFit`."""
