replicas: 1
image: registry.example.com/cache
