# One library per layer. A layer calls only those listed before it.
subdir('base')
