generatorName: java
library: native
invokerPackage: tensorwire
apiPackage: tensorwire.api
modelPackage: tensorwire.model
groupId: com.example
artifactId: tensorwire-generated
additionalProperties:
  # A field that is null is left out, so no wrapper is needed to tell the two apart.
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
