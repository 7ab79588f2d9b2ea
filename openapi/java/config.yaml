generatorName: java
library: native
invokerPackage: tensorwire
apiPackage: tensorwire.api
modelPackage: tensorwire.model
groupId: com.example
artifactId: tensorwire-generated
additionalProperties:
  # To the server, null and "left out" are the same, so no wrapper need tell them apart.
  openApiNullable: false
  # A required list that was never set is then an error, and is not sent as [].
  containerDefaultToNull: true
  useOneOfDiscriminatorLookup: true
  hideGenerationTimestamp: true
globalProperties:
  apiTests: false
  modelTests: false
  apiDocs: false
  modelDocs: false
