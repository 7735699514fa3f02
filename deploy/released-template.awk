# Turns template.yaml, which builds the functions, into one that takes their zips from a bucket.
# It needs the variables version and architectures.

/^# The generated parts/ { getline; next }

/^    Metadata:$/ { in_build = 1 }
in_build {
  if ($1 == "Binary:") { program = $2; in_build = 0 }
  next
}

$0 == "      CodeUri: ." {
  print "      CodeUri:"
  print "        Bucket: !Ref CodeBucket"
  print "        Key: !Sub ${CodePrefix}" program "-" version "-${Architecture}.zip"
  next
}

{ sub(/AllowedValues: \[x86_64, arm64\]/, "AllowedValues: [" architectures "]") }
/^    Default: x86_64$/ && architectures !~ /x86_64/ { $0 = "    Default: arm64" }
{ print }

$0 == "Parameters:" {
  print "  CodeBucket:"
  print "    Type: String"
  print "    Description: The S3 bucket, in this region, that holds the release's zips."
  print "  CodePrefix:"
  print "    Type: String"
  print "    Default: \"\""
  print "    Description: What stands before their names in the bucket, such as headroom/."
}
