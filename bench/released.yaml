# Laid over compose.yaml: the store and the gate of the first release.

x-released: &released
  image: devral-store:0.1.0

services:
  gate: *released
  store-1: *released
  store-2: *released
  store-3: *released
