<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>tensorwire</groupId>
  <artifactId>tensorwire</artifactId>
  <version>0.2.0</version>
  <description>The Java client of Tensorwire: arrays in, arrays out.</description>
  <properties>
    <!-- Older compiler plugins, such as Maven 3.8's, read only the last two. -->
    <maven.compiler.release>17</maven.compiler.release>
    <maven.compiler.source>17</maven.compiler.source>
    <maven.compiler.target>17</maven.compiler.target>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>
</project>
