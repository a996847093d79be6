# frozen_string_literal: true

Gem::Specification.new do |spec|
  spec.name = 'jobwire-rails'
  spec.version = '0.1.0'
  spec.summary = 'An Active Job adapter and a worker for jobwire'
  spec.authors = ['The jobwire contributors']
  spec.license = 'MIT'
  spec.metadata['rubygems_mfa_required'] = 'true'

  spec.files = Dir.glob(%w[README.md lib/**/*.rb sig/**/*.rbs], base: __dir__)
  spec.bindir = 'exe'
  spec.executables = ['jobwire-rails']

  spec.required_ruby_version = '>= 3.1'
  spec.add_dependency 'activejob', '>= 6.1'
  spec.add_dependency 'pg', '~> 1.4'
  spec.add_dependency 'railties', '>= 6.1'
end
