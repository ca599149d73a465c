# For clusters that offer conda but no recent Python. From the project's top folder:
#   conda env create -f deploy/environment.yml && conda activate gpdask
# Create it on a file system that the compute nodes see.
name: gpdask
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - pip
  - pip:
      - ..  # gpdask itself: conda runs pip in this file's folder
