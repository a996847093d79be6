# frozen_string_literal: true

# Runs until the test creates the file `gate`.
class GatedJob < ApplicationJob
  def perform(name)
    note('start', name)
    sleep 0.02 until Rails.root.join('gate').exist?
    note('end', name)
  end
end
