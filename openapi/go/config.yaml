generatorName: go
packageName: tensorwire
# The module's path: put your own here.
gitHost: example.com
gitUserId: you
gitRepoId: tensorwire
additionalProperties:
  # Without the lookup, the client needs a validation library.
  useOneOfDiscriminatorLookup: true
  # Replies may gain fields.
  disallowAdditionalPropertiesIfNotPresent: false
globalProperties:
  apiTests: false
  modelTests: false
  apiDocs: false
  modelDocs: false
