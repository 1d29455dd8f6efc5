"""The vocabulary that every other package shares. Pure data: nothing here touches a disk or a network."""
