name: idle
