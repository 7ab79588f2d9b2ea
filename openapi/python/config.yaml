project_name_override: tensorwire-generated
package_name_override: tensorwire_generated
# Plain strings for `op`, `encoding` and the like, in place of a class for each.
literal_enums: true
