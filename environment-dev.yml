# The test and lint tools, which `./test` adds to the environment of environment.yml.
name: brasa
channels:
  - conda-forge
dependencies:
  - clang-tools=21.1.8
  - gtest=1.17
  - rapidcheck=2023.4.13
  - python=3.12
  - pip
